"""The REST API: Django REST framework views over the write path."""
