package main

func Example() {
	main()
	// Output: 50 calls, 7 attempts, showing bestsellers (degraded: true)
}
