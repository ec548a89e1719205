"""One module per tab of a review. No tab imports another.

A tab appears only if its module's `registry` is listed in `FEATURE_REGISTRIES` in app/dashboard/application.py.
"""
