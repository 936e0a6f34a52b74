"""The farm: builds, their storage, projects, releases, reports and nights."""
