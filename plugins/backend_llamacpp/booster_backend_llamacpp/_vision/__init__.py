"""Images, through a projector file and llama.cpp's mtmd library."""
