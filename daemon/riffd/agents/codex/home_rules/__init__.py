"""The rules that judge a rollout by what lies around it. Each takes `Surroundings`."""
