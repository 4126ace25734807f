"""Works out what the dashboard and `riffd search` show. It changes nothing."""
