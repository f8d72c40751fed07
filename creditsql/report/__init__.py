"""The model report: an HTML page to sign, and its tables as a workbook. `sections/__init__.py` lists its contents."""
