"""Times lalian beside its peers, and checks that their results are equal."""
