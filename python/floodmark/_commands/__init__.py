"""The commands of Stormlog and gmprof. Each module's `main` functions are the installed scripts."""
