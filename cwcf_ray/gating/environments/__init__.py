"""Where gated policies play: Gymnasium environments, Atari games and tables."""
