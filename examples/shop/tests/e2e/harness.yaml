# The shop's image has socat, so no other is needed.
relay_image: scenario-harness-shop:1
