from .run import Clustering as Clustering
from .run import cluster as cluster
