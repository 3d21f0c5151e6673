"""IBM's service. Only `client` knows the Runtime client's insides, and importing it loads that."""
