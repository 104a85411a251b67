"""Reading tables from files as people save them."""
