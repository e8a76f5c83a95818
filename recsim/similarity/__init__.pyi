from .compare import distances as distances
from .compare import pairwise as pairwise
from .compare import top_k as top_k
from .records.near_duplicates import duplicates as duplicates
from .registry import measures as measures
from .registry import register as register
