// Package bench times the Connect interceptors beside failsafe-go's policies.
package bench
