"""What each op means, a module for each subject. Importing one registers its ops."""
