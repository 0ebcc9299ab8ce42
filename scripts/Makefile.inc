EXTRA_DIST += \
	.clang-format .clang-tidy .shellcheckrc \
	scripts/check-install \
	scripts/demo \
	scripts/lab \
	scripts/lib \
	scripts/lint \
	scripts/soak \
	scripts/test
