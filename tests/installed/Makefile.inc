# Programs that are built, linked and checked as a user's are. They need an unsanitized library.
installed_test_scripts = tests/installed/checkers.sh tests/installed/linking.sh
TESTS += $(installed_test_scripts)
EXTRA_DIST += $(installed_test_scripts) tests/installed/checked.cpp tests/installed/prefix.sh
