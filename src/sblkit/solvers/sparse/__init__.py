"""The search for a support that pays its price, which `search` leads."""
