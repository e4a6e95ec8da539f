"""Teachers that RLlib trains, or trained."""
