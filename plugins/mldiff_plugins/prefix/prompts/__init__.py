"""From a request to the tokens that a server would see."""
