"""The paper's recipe: Double DQN over purchases and predictions, for one λ."""
