"""The inputs to run on: those that the user gave, and valid ones made up for the rest."""
