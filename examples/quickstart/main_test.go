package main

func Example() {
	main()
	// Output: 50 calls, 5 attempts, showing bestsellers (degraded: true)
}
