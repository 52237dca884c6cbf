"""The steps of `pyrlm.read_data` and `pyrlm.csv_reader.read_csv`."""
