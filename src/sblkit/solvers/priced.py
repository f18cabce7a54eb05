from sblkit.solvers.newton import newton as priced_search
