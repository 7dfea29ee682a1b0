"""How far two weights are apart."""
