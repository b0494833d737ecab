"""Maps a request and a site to ranked placements or a rejection. No process, clock or file."""
