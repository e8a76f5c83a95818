"""The default ranking: a learned blend of neighbourhoods, the user's own items and trend.

    score(y) = factor(y) * sum over past items x of attention(x) * similarity(x -> y) + floor(y)

`features` describes a history, `weights` turns that into attention, and `scorer` serves the result.
`fitting` holds out the newest data, runs `learning` on it, and then builds on everything.
"""
