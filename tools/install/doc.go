// Package install checks that users can get every module from outside the
// checkout, at a release and at any other commit. Run it with
// "make install-check"; it tests the last commit.
package install
