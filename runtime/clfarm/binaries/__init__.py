"""What runs inside an application: installed binaries, lookups and loading. No network."""
