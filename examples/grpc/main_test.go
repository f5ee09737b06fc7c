package main

func Example() {
	main()
	// Output:
	// read: OK, handler runs: 3, shed: false
	// write: Unavailable, handler runs: 1, shed: false
	// stream: OK, handler runs: 1, shed: false
	// refused read: Unavailable, handler runs: 0, shed: true
}
