"""Where the runs are done: in local processes, or on a Dask cluster."""
