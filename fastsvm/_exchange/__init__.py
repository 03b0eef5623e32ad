"""Moving fitted estimators to and from files and other libraries."""
