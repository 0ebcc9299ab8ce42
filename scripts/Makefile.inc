EXTRA_DIST += .shellcheckrc scripts/lab scripts/lib
