"""Problems, their refits, certificates and the clock: what every solver shares."""
