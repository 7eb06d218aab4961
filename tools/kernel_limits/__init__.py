"""Works out from CANN's and op-plugin's source what each aten op refuses on each chip."""
