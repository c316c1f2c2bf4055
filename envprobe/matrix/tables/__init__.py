"""The type of each table in matrix/, but for those of the engines and the mined releases."""
