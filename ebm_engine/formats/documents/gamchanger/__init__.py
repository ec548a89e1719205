"""GAM Changer's models and documents."""
