"""`Client` and `Run`: starting, inspecting and controlling runs."""
