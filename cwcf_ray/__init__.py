"""Learn which features are worth paying for, case by case."""
