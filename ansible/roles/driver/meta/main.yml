galaxy_info:
  standalone: false
  description: Check the cards and the driver against the images, and install NVIDIA's packages on request
