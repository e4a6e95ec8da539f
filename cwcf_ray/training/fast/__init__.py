"""The fast recipe: what is the class, what to buy next, and is it worth going on?"""
