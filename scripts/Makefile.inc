EXTRA_DIST += .clang-format .clang-tidy .shellcheckrc \
	scripts/demo scripts/lab scripts/lib scripts/lint scripts/test
