"""The means to write compiled code: vector lanes, records, small algebra and the cache."""
