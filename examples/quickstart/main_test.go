package main

func Example() {
	main()
	// Output:
	// showing bestsellers
	// because seawall "search": no attempts left: attempt 3: connection refused
}
