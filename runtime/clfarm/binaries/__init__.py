"""What runs inside an application: installed binaries, lookups, fetching and loading."""
