"""Recipe loading, and the configuration sections that the methods share."""
