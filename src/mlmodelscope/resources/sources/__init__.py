"""One module for each kind of URL. Each has `fetch(job) -> Content` and `check(url, run)`."""
