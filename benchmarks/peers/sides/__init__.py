"""What is timed: a module for each library, which runs in that library's own environment.

A module imports its library at the top, off the clock. Each function takes a dictionary of views,
does the whole job, and returns a dictionary of the arrays that its quality is judged by.
"""
