package model

import (
	"fmt"
	"math"
	"math/rand/v2"
)

// A Shape is how service times vary around their mean. Set one field at most. The
// zero Shape is half fixed and half exponential.
type Shape struct {
	// Lognormal is the standard deviation of the time's logarithm.
	Lognormal float64
	// Pareto is the index of a heavy tail, above 1. The lower, the heavier.
	Pareto float64
}

// draw returns a factor whose mean is 1.
func (s Shape) draw(luck *rand.Rand) float64 {
	switch {
	case s.Lognormal > 0:
		return math.Exp(s.Lognormal * (luck.NormFloat64() - s.Lognormal/2))
	case s.Pareto > 0:
		return (1 - 1/s.Pareto) * math.Exp(luck.ExpFloat64()/s.Pareto)
	}
	return (1 + luck.ExpFloat64()) / 2
}

// Quantile returns the factor that the given share of draws stay under.
func (s Shape) Quantile(share float64) float64 {
	exponential := -math.Log(1 - share)
	switch {
	case s.Lognormal > 0:
		return math.Exp(s.Lognormal * (math.Sqrt2*math.Erfinv(2*share-1) - s.Lognormal/2))
	case s.Pareto > 0:
		return (1 - 1/s.Pareto) * math.Exp(exponential/s.Pareto)
	}
	return (1 + exponential) / 2
}

func (s Shape) String() string {
	switch {
	case s.Lognormal > 0:
		return fmt.Sprintf("lognormal σ %.2f", s.Lognormal)
	case s.Pareto > 0:
		return fmt.Sprintf("Pareto α %.1f", s.Pareto)
	}
	return "half exponential"
}
