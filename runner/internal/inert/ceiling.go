package inert

// checkCeiling refuses a maxTokens above the model's highest. It goes by the model that
// the request names, since one that is no route's has limits of its own.
func (c *call) checkCeiling(routes []Route) {
	if c.NoCeiling {
		return
	}
	for _, route := range routes {
		if route.Model == c.Model && route.MaxTokens > 0 && c.MaxTokens > route.MaxTokens {
			// These are AWS's words, although it accepts the limit itself.
			c.refuse("The maximum tokens you requested exceeds the model limit of %d. "+
				"Try again with a maximum tokens value that is lower than %[1]d.", route.MaxTokens)
		}
	}
}
