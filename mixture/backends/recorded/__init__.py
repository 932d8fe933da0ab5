"""The backend for one given signal."""
